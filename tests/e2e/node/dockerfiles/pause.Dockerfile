# Holds a pod's namespaces open.
FROM localhost/base:e2e
USER 65535:65535
ENTRYPOINT ["sleep", "infinity"]
