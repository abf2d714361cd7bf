"""Reading CloudTrail's records: who wrote to what, and how."""
