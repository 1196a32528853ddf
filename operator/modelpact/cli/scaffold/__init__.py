"""How `modelpact init` writes a resource for a model that exists already."""
