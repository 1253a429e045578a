version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    presets:
      - std-error-handling
  settings:
    gocritic:
      enabled-checks: [ruleguard]
      settings:
        ruleguard: { rules: "${base-path}/lint/rules.go", failOn: all }
    lll:
      line-length: 140
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # One misreading of a protocol must not sit on both sides of a test.
        lab:
          files: ["**/internal/lab/**", "**/internal/qemu/**", "!$test"]
          deny:
            - { pkg: firstboot/internal/pve, desc: the lab shares no code with the product }
            - { pkg: firstboot/internal/xo, desc: the lab shares no code with the product }
            - { pkg: firstboot/internal/cloudinit, desc: the lab shares no code with the product }
            - { pkg: firstboot/internal/provider, desc: the lab shares no code with the product }
            - { pkg: firstboot/internal/ansible, desc: the lab shares no code with the product }
            - { pkg: firstboot/internal/cli, desc: the lab shares no code with the product }
            - { pkg: firstboot/internal/diag, desc: the lab shares no code with the product }
        product:
          files: ["**/internal/**", "!**/internal/lab/**", "!$test"]
          deny:
            - { pkg: firstboot/internal/lab$, desc: the product never runs lab code }
            - { pkg: firstboot/internal/lab/, desc: the product never runs lab code }
        engines:
          files: ["**/internal/pve/**", "**/internal/xo/**", "**/internal/cloudinit/**", "!$test"]
          deny:
            - { pkg: github.com/hashicorp, desc: engines know nothing of Terraform }
            - { pkg: firstboot/internal/provider, desc: engines know no front door }
            - { pkg: firstboot/internal/ansible, desc: engines know no front door }
            - { pkg: firstboot/internal/cli, desc: engines know no front door }
        hypervisor-neutral:
          files: ["**/internal/cloudinit/**", "**/internal/provider/tfresource/**", "**/internal/provider/tfkit/**", "!$test"]
          deny:
            - { pkg: firstboot/internal/pve, desc: this package knows no hypervisor }
            - { pkg: firstboot/internal/xo, desc: this package knows no hypervisor }
        front-doors:
          files: ["**/internal/provider/**", "!$test"]
          deny:
            - { pkg: firstboot/internal/ansible, desc: front doors know nothing of each other }
            - { pkg: firstboot/internal/cli, desc: front doors know nothing of each other }
            - { pkg: firstboot/internal/migrate, desc: front doors know nothing of each other }
        dialects:
          files: ["**/internal/provider/proxmox/*/**", "!$test"]
          deny:
            - { pkg: firstboot/internal/provider/proxmox/telmate, desc: what the dialects share lies below them }
            - { pkg: firstboot/internal/provider/proxmox/bpg, desc: what the dialects share lies below them }
            - { pkg: firstboot/internal/provider/xenorchestra, desc: front doors know nothing of each other }
        # What the providers share lies below them: binding, then tfkit, then tfresource.
        provider-kit:
          files: ["**/internal/provider/binding/**", "**/internal/provider/tfkit/**", "**/internal/provider/tfresource/**", "!$test"]
          deny:
            - { pkg: firstboot/internal/provider/proxmox, desc: shared provider code knows no front door }
            - { pkg: firstboot/internal/provider/xenorchestra, desc: shared provider code knows no front door }
            - { pkg: firstboot/internal/provider/binding, desc: binding lies above this package }
        protocol:
          files: ["**/internal/provider/tfresource/**", "!$test"]
          deny:
            - { pkg: firstboot/internal/provider/tfkit, desc: tfkit lies above tfresource }
        # Every layer speaks in diag, so it imports none.
        diag:
          files: ["**/internal/diag/**", "!$test"]
          list-mode: strict
          allow: [$gostd]
        # Within the Proxmox engine: doctor, then vm and ct, then guest, storage, cluster, config, pveapi.
        pve-kinds:
          files: ["**/internal/pve/vm/**", "**/internal/pve/ct/**", "!$test"]
          deny:
            - { pkg: firstboot/internal/pve/doctor, desc: doctor lies above the kinds of guest }
            - { pkg: firstboot/internal/pve/vm, desc: what the kinds share belongs in guest }
            - { pkg: firstboot/internal/pve/ct, desc: what the kinds share belongs in guest }
        pve-guest:
          files: ["**/internal/pve/guest/**", "!$test"]
          allow: [firstboot/internal/pve/storage, firstboot/internal/pve/cluster, firstboot/internal/pve/config, firstboot/internal/pve/pveapi]
          list-mode: lax
          deny: &above [{ pkg: firstboot/internal/pve/, desc: that package lies above this one }]
        pve-storage:
          files: ["**/internal/pve/storage/**", "!$test"]
          allow: [firstboot/internal/pve/cluster, firstboot/internal/pve/config, firstboot/internal/pve/pveapi]
          list-mode: lax
          deny: *above
        pve-cluster:
          files: ["**/internal/pve/cluster/**", "!$test"]
          allow: [firstboot/internal/pve/config, firstboot/internal/pve/pveapi]
          list-mode: lax
          deny: *above
        pve-config:
          files: ["**/internal/pve/config/**", "**/internal/pve/pveenv/**", "!$test"]
          allow: [firstboot/internal/pve/pveapi]
          list-mode: lax
          deny: *above
        clients:
          files: ["**/internal/pve/pveapi/**", "**/internal/xo/xoapi/**", "!$test"]
          deny:
            - { pkg: firstboot/internal/pve, desc: clients know no engine }
            - { pkg: firstboot/internal/xo$, desc: clients know no engine }
            - { pkg: firstboot/internal/cloudinit, desc: clients know nothing of cloud-init }

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [firstboot]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
