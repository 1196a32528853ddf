"""The ModelDeployment reconciler: observe, decide, apply, report."""
