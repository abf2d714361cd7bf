# Sends the writes that CloudTrail records in one account and region to a queue that driftgate
# reads. docs/how-to/events.md says how to use it, and which regions need it.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.0"
    }
  }
}

variable "name" {
  description = "The name of the rule and the queue."
  type        = string
  default     = "driftgate"
}

variable "reader_role" {
  description = "The name of the IAM role that driftgate runs as. If unset, attach the output `policy` yourself."
  type        = string
  default     = null
}

# An enabled rule gets no reads, and this pattern leaves out failed calls.
resource "aws_cloudwatch_event_rule" "writes" {
  name        = var.name
  description = "Successful writes, for driftgate"
  event_pattern = jsonencode({
    "detail-type" = ["AWS API Call via CloudTrail"]
    detail = {
      eventCategory = ["Management"]
      errorCode     = [{ exists = false }]
    }
  })
}

resource "aws_cloudwatch_event_target" "queue" {
  rule = aws_cloudwatch_event_rule.writes.name
  arn  = aws_sqs_queue.events.arn

  dead_letter_config {
    arn = aws_sqs_queue.dead_letters.arn
  }

  depends_on = [aws_sqs_queue_policy.from_rule]
}

resource "aws_sqs_queue" "events" {
  name                       = var.name
  message_retention_seconds  = 4 * 24 * 3600
  visibility_timeout_seconds = 60
  sqs_managed_sse_enabled    = true
}

# A message comes back each minute while driftgate's database is down. This outlasts 16 hours.
resource "aws_sqs_queue_redrive_policy" "events" {
  queue_url = aws_sqs_queue.events.url
  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead_letters.arn
    maxReceiveCount     = 1000
  })
}

resource "aws_sqs_queue" "dead_letters" {
  name                      = "${var.name}-dead-letters"
  message_retention_seconds = 14 * 24 * 3600
  sqs_managed_sse_enabled   = true
}

# Whoever can send to the queue can name any author. This lets the rule send, and no other service.
resource "aws_sqs_queue_policy" "from_rule" {
  for_each = {
    events       = { url = aws_sqs_queue.events.url, arn = aws_sqs_queue.events.arn }
    dead_letters = { url = aws_sqs_queue.dead_letters.url, arn = aws_sqs_queue.dead_letters.arn }
  }

  queue_url = each.value.url
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "events.amazonaws.com" }
      Action    = "sqs:SendMessage"
      Resource  = each.value.arn
      Condition = { ArnEquals = { "aws:SourceArn" = aws_cloudwatch_event_rule.writes.arn } }
    }]
  })
}

locals {
  # Only `driftgate doctor` uses GetQueueAttributes.
  reader_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
      Resource = aws_sqs_queue.events.arn
    }]
  })
}

resource "aws_iam_role_policy" "reader" {
  count = var.reader_role == null ? 0 : 1

  # A role is global, and may read a queue in each region.
  name   = "read-${var.name}-${split(":", aws_sqs_queue.events.arn)[3]}"
  role   = var.reader_role
  policy = local.reader_policy
}

output "sqs" {
  description = "The value of `sqs` under [events.NAME]."
  value       = aws_sqs_queue.events.url
}

output "policy" {
  description = "All that driftgate needs to read the queue."
  value       = local.reader_policy
}
