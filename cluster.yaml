# A Ray cluster on AWS for risksweep: a head, spot CPU workers and GPU workers. Both groups scale
# to zero. Fill in ImageId, then run `ray up cluster.yaml` from this folder. See docs/clusters.md.
cluster_name: risksweep
max_workers: 24
upscaling_speed: 5.0
idle_timeout_minutes: 3
auth_mode: token

# With no security group named here, Ray makes one that admits SSH and the cluster's own nodes.
provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false  # terminate idle nodes, since a stopped one still pays for its disk

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # The driver, the sweep's folder and MLflow's database live here, and no batch does.
  head:
    resources: {CPU: 0}
    min_workers: 0
    max_workers: 0
    node_config:
      InstanceType: m7a.xlarge
      # One image for all, since Ray needs the same Python on every node. For your region:
      #   aws ssm get-parameter --query Parameter.Value --output text --name \
      #     /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      ImageId: &image ami-FILL-IN
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}
      MetadataOptions: &metadata {HttpTokens: required}
  cpu:
    resources: {CPU: 64}  # a vCPU of this family is a whole core
    min_workers: 0
    max_workers: 20
    node_config:
      InstanceType: c7a.16xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata
  gpu:
    # Written out, because the driver reads here that a GPU can be had before any is running.
    resources: {CPU: 8, GPU: 1}
    min_workers: 0
    max_workers: 4
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata

# Only what the package is built from: no runs, no history and no dotfiles.
file_mounts:
  ~/checkout/pyproject.toml: pyproject.toml
  ~/checkout/constraints.txt: constraints.txt
  ~/checkout/README.md: README.md
  ~/checkout/risksweep: risksweep
  ~/checkout/orchestrator: orchestrator
  ~/checkout/workers: workers
rsync_exclude: ["**/__pycache__", "**/.*"]

# Every list of commands is given, since Ray's defaults install a nightly build and open the
# dashboard on every interface.
initialization_commands: []
setup_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -q
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -qy python3-venv
  # The image's Python is too old. One release of uv fetches the same one on every node.
  - test -x ~/uv/bin/uv || (python3 -m venv ~/uv && ~/uv/bin/pip install uv==0.14.1)
  - test -x ~/venv/bin/pip || ~/uv/bin/uv venv --seed --python 3.14 ~/venv
  - grep -q venv/bin ~/.bashrc || echo 'export PATH="$HOME/venv/bin:$PATH"' >> ~/.bashrc
  # Without a GPU, torch's CPU build saves downloading several GB.
  - >-
    nvidia-smi -L || ~/venv/bin/pip install --constraint ~/checkout/constraints.txt --no-deps
    --index-url https://download.pytorch.org/whl/cpu torch
  - cd ~/checkout && ~/venv/bin/pip install --constraint constraints.txt '.[cluster]'
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_ENABLED=0 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
    ray start --address=$RAY_HEAD_IP:6379
