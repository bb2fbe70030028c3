# Example alert rules for a Postern hub that is scraped as the job "postern".
# Only a service's own failure is critical: what could not be measured never pages.
groups:
  - name: postern
    rules:
      - alert: PosternHubUnreachable
        expr: up{job="postern"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus cannot scrape the hub at {{ $labels.instance }}"

      - alert: PosternHubNotSending
        expr: postern_locked == 1 or postern_unconfirmed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The hub is locked or unconfirmed, and delivers nothing: see postern status"

      # The next five are for several hubs. Scrape each of them.
      - alert: PosternNoMajority
        expr: max by (job) (postern_hub_has_majority) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No hub is active, so nothing is delivered or checked: see postern hub ls"

      - alert: PosternMemberAway
        expr: min by (job, member) (postern_member_in_step) == 0 or max by (job, member) (postern_member_lag_commits) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Hub {{ $labels.member }} is away or behind: see postern hub ls"

      # If all are locked, PosternHubNotSending says so.
      - alert: PosternStandbyLocked
        expr: postern_hub_locked == 1 and on (job) postern_locked == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Hub {{ $labels.member }} is locked, and could not take over"

      - alert: PosternFailoverWouldDiffer
        expr: sum by (job) (postern_member_config_differences + postern_member_shut_out_by_nodes) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The hubs' configs differ, or listening nodes shut a hub out: see postern hub ls"

      - alert: PosternElectionsFrequent
        expr: max by (job) (changes(postern_hub_term[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: "The active hub keeps changing: look at the hubs' network and disks"

      - alert: PosternBackupUnfit
        expr: postern_backup_failing == 1 or postern_backup_outdated == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Backups fail, or the last one has old keys: see postern status"

      - alert: PosternWebhookFailing
        expr: postern_webhooks_failing > 0 or postern_webhooks_refusing > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A webhook does not take the hub's alerts: see postern status"

      - alert: PosternConfigNotInForce
        expr: postern_config_unusable_files > 0 or postern_config_needs_restart == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The hub lacks a file that its config names, or an edit waits for a restart: see postern status"

      - alert: PosternNodeSilent
        expr: postern_node_online == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is silent"

      - alert: PosternNodeCloned
        expr: postern_node_cloned == 1
        labels: {severity: warning}
        annotations:
          summary: "Several machines report with the keys of node {{ $labels.node }}: see postern status"

      # A retry passes through other states, which must not restart the clock.
      - alert: PosternTargetFailing
        expr: max without (state) (max_over_time(postern_target_problem{state=~"failed|blocked|drifted"}[2m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}/{{ $labels.target }} is failed, blocked or drifted"

      # A silent node and a locked hub have alerts of their own.
      - alert: PosternTargetBehind
        expr: >
          postern_target_problem{state="behind"}
          and on (job, instance, node) postern_node_online == 1
          and on (job, instance) postern_locked + postern_unconfirmed == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}/{{ $labels.target }} has not taken its new values"

      - alert: PosternPushHeld
        expr: postern_targets{state="held"} > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Pushes await postern approve"

      - alert: PosternRolloutHalted
        expr: postern_rollouts{state="halted"} > 0
        labels: {severity: warning}
        annotations:
          summary: "A rollout has halted: see postern rollout status"

      - alert: PosternRolloutPaused
        expr: postern_rollouts{state="paused"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A rollout stands still: see postern rollout status"

      - alert: PosternRotationTroubled
        expr: postern_rotation_failed + postern_rotation_overdue + postern_rotation_unretired > 0
        labels: {severity: warning}
        annotations:
          summary: "Rotation {{ $labels.rotation }} has failed or is held up: see postern rotations"

      - alert: PosternCheckFailing
        expr: >
          sum without (result) (postern_check_result{result=~"down|rejected"}) == 1
          unless postern_check_muted == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Check {{ $labels.check }} is down or rejected"

      - alert: PosternCheckUnmeasured
        expr: >
          postern_check_result{result="unmeasured"} == 1
          unless ignoring (result) postern_check_muted == 1
          unless on (job, instance) (postern_locked == 1 or postern_unconfirmed == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Check {{ $labels.check }} has no verdict, though its service may be fine"

      - alert: PosternCertificateExpiring
        # 14 days, or as large a share of a life shorter than 90 days. Old nodes report no start.
        expr: >
          postern_check_certificate_expiry_timestamp_seconds - time() < 14 * 86400
          unless postern_check_certificate_expiry_timestamp_seconds - time()
          >= (postern_check_certificate_expiry_timestamp_seconds - postern_check_certificate_start_timestamp_seconds) * 14 / 90
        labels: {severity: warning}
        annotations:
          summary: "The certificate that check {{ $labels.check }} meets will soon expire"

      - alert: PosternSecretsExpiring
        expr: postern_secrets_expired + postern_secrets_expiring > 0
        labels: {severity: warning}
        annotations:
          summary: "Secrets have expired, or soon will: see postern status"

      # An hour leaves time to change them, or to dismiss a node that was only retired.
      - alert: PosternSecretsExposed
        expr: postern_secrets_exposed > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Revoked nodes know secrets that have not been changed: see postern status"
