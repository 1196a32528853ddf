"""The kinds, their status and the CRDs made from them."""
