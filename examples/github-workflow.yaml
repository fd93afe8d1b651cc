# For a project that `k3mesh init` wrote. Copy it to .github/workflows/cluster.yaml.
name: cluster

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  stack:
    strategy:
      max-parallel: 1
      matrix:
        stack: [staging, prod]
    runs-on: ubuntu-24.04
    environment: ${{ matrix.stack }}
    # A run that is cancelled leaves Pulumi's lock behind.
    concurrency:
      group: ${{ matrix.stack }}-${{ github.ref }}
      cancel-in-progress: false
    env:
      STACK: ${{ matrix.stack }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      AWS_ACCESS_KEY_ID: ${{ secrets.STATE_ACCESS_KEY }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.STATE_SECRET_KEY }}
    steps:
      - uses: actions/checkout@v5
      - uses: pulumi/actions@v6
      - run: pulumi install
      - name: Say what would happen
        run: .venv/bin/k3mesh plan --stack "$STACK" --markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Apply it
        if: github.event_name == 'push'
        env:
          JUMP_HOST_KEY: ${{ vars.JUMP_KNOWN_HOSTS }}
        run: |
          mkdir -p ~/.ssh && echo "$JUMP_HOST_KEY" >> ~/.ssh/known_hosts
          pulumi up --stack "$STACK" --yes
          .venv/bin/k3mesh doctor --stack "$STACK" --timeout 10
