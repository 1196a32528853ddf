"""What the rows on a thousand ModelDeployments share."""
