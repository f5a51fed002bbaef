"""The public queries. Only this layer turns backends' answers into verdicts."""
