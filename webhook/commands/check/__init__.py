"""`podkeel check`: what the webhook would do to these manifests."""
