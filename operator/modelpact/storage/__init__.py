"""Fetching models: one module for each URI scheme, and the downloading and unpacking that they share.

To add a scheme, write a module whose `connect` returns a Source, and list it in `schemes.MODULES` and in
`api.deployment.SCHEMES`.
"""
