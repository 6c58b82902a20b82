"""The analyses. Each is a site's `contribute` and the coordinator's `update`."""
