"""Converting KServe's and ModelMesh's resources to ModelDeployments. No I/O.

Each step removes from the manifest what it carries over. What remains is listed in a comment, so that a
field which no step knows is never dropped without a word.
"""
