# The sandbox's Triton, started as NVIDIA's image starts its own.
FROM localhost/base:e2e

# Both folders hold absolute paths, so they go where they are on the host.
ARG PREFIX
ARG LAYOUT
COPY --from=prefix . ${PREFIX}
COPY --from=layout . ${LAYOUT}
RUN chmod a+x /root \
    && ln -s ${LAYOUT} /opt/tritonserver \
    && printf '#!/bin/sh\nexec "$@"\n' > /opt/entrypoint.sh \
    && chmod a+rx /opt/entrypoint.sh
# Pods have a read-only root, where each load would compile NumPy again.
RUN ${LAYOUT}/bin/python3 -c 'import numpy, onnxruntime'
ENV PATH=/opt/tritonserver/bin:$PATH
ENTRYPOINT ["/opt/entrypoint.sh"]
