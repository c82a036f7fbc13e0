"""podkeel: keeps workloads spread over zones, and nodes removable."""
