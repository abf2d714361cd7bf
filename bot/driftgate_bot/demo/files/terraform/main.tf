# terraform_data is built in, so nothing has to be downloaded.
resource "terraform_data" "database" {
  triggers_replace = { engine_version = 14 }
}

resource "terraform_data" "backups" {
  input      = { keep_days = 7 }
  depends_on = [terraform_data.database]
}
