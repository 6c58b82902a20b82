"""From derivatives and estimates to answers. Nothing here knows of studies or sites."""
