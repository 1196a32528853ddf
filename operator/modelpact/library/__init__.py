"""Reading, linting, verifying and comparing resources with no cluster, for the commands and the Python API.

Nothing here prints, exits or handles signals. `public` has the functions that `modelpact` exports.
"""
