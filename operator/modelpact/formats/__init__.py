"""Model formats: one module each, which exports a FormatSpec. No reader runs or unpickles a file.

To add a format, write its module, add its value to `api.deployment.Format`, and list it in `table.FORMATS`.
The readers open local files only, and import nothing heavy, since `modelpact lint` may load them.
"""
