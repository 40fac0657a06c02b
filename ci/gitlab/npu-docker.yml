# For toolchains that run in a container. Include it after npu.yml:
#   include: [local: ci/gitlab/npu.yml, local: ci/gitlab/npu-docker.yml]
# It needs a runner that is set up for Docker-in-Docker with TLS.

variables:
  NPU_IMAGES: kneron/toolchain:v0.33.1  # the container images that npu.yaml names
  NPU_TOOLCHAINS: kneron

# The gate needs no container, so only the jobs of the matrix change.
.npu-job:
  image: python:3.12-trixie
  services: ["docker:27-dind"]
  variables:
    DOCKER_HOST: tcp://docker:2376
    DOCKER_TLS_CERTDIR: /certs
    DOCKER_TLS_VERIFY: "1"
    DOCKER_CERT_PATH: /certs/client
  before_script:
    - apt-get update && apt-get install --yes --no-install-recommends docker-cli
    - ci/npu.sh install
    - ci/npu.sh pull
