ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb


# Debian has no Python 3.14, so it comes from conda-forge. Debian's own only runs the installer,
# which trusts the certificates that pip does.
FROM base AS installer
COPY .python-version scripts/install_python.py /source/
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && python3 -m venv /opt/installer \
    && /opt/installer/bin/pip install --no-cache-dir py-rattler \
    && SSL_CERT_FILE=${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt} /opt/installer/bin/python \
        /source/install_python.py "$(cat /source/.python-version)" /opt/python \
    && cd /opt/python \
    && rm -r include share/man share/terminfo ./*-conda-linux-gnu lib/libpython* lib/*tcl* lib/*tk* \
        lib/python3.*/idlelib \
    && bin/python -m compileall -qq -f --invalidation-mode unchecked-hash lib


FROM base AS interpreter
COPY --from=installer /opt/python /opt/python


# pip and the build backend live in /opt/tools, which the final image does not get.
FROM interpreter AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/python/bin:$PATH
RUN python3 -m venv /opt/tools \
    && /opt/tools/bin/pip install --upgrade pip hatchling \
    && python3 -m venv --without-pip /opt/parcelwise
COPY requirements/container.txt /source/
# A read-only image cannot keep bytecode or matplotlib's list of fonts, so both are made here.
RUN /opt/tools/bin/pip --python /opt/parcelwise install --no-deps --no-compile \
        -r /source/container.txt \
    && for package in matplotlib nitransforms numba pandas scipy sklearn; do \
        find /opt/parcelwise/lib/*/site-packages/$package -name tests -prune -exec rm -r {} +; \
    done \
    && python3 -m compileall -qq -j 0 --invalidation-mode unchecked-hash /opt/parcelwise/lib \
    && XDG_CACHE_HOME=/opt/parcelwise/cache /opt/parcelwise/bin/python -c \
        "import matplotlib.font_manager"


# Installed twice: in place, to check the pins against pyproject.toml, and alone, for a small layer.
FROM dependencies AS application
COPY LICENSE README.md pyproject.toml /source/
COPY bids_app /source/bids_app
RUN /opt/tools/bin/pip wheel --no-deps --no-build-isolation --wheel-dir /wheel /source \
    && pip="/opt/tools/bin/pip --python /opt/parcelwise" \
    && $pip install --no-index --no-compile --no-deps --root /alone /wheel/*.whl \
    && $pip install --no-index --no-compile --quiet "$(echo /wheel/*.whl)[dask]" \
    && python3 -m compileall -q -s /alone -p / --invalidation-mode unchecked-hash /alone


FROM interpreter
COPY --from=dependencies /opt/parcelwise /opt/parcelwise
COPY --from=application /alone/opt/parcelwise /opt/parcelwise
# The cache folder is read-only on purpose. A home may be missing, or vanish with the container,
# so parcelwise then keeps compiled kernels under --work-dir.
ENV PATH=/opt/parcelwise/bin:$PATH \
    LANG=C.UTF-8 \
    NIPYPE_NO_ET=1 \
    NO_ET=1 \
    PARCELWISE_ATLAS_DIR=/atlases \
    XDG_CACHE_HOME=/opt/parcelwise/cache

# `yes` downloads the default atlas, part of which is for non-commercial use, and prints its terms.
ARG PREPARE_ATLAS=yes
RUN mkdir /atlases /data /out \
    && case "$PREPARE_ATLAS" in \
        yes) parcelwise-atlas && chmod -R a+rX /atlases ;; \
        no) ;; \
        *) echo "PREPARE_ATLAS must be yes or no." >&2; exit 64 ;; \
    esac

ARG REVISION=""
LABEL org.opencontainers.image.title="parcelwise" \
    org.opencontainers.image.description="A BIDS App that tests whether brain classifiers generalize across datasets" \
    org.opencontainers.image.version="0.2.0" \
    org.opencontainers.image.revision="$REVISION" \
    org.opencontainers.image.authors="The parcelwise developers" \
    org.opencontainers.image.licenses="BSD-3-Clause"
ENTRYPOINT ["parcelwise"]
CMD ["--help"]
