# promtool test rules alerts_test.yml
# Each case lists every alert that fires, so it also shows which stay quiet.
rule_files: [alerts.yml]
tests:
  - name: a failing service pages, and an unmeasured or muted one does not
    interval: 1m
    input_series:
      - {series: 'postern_locked', values: 0x30}
      - {series: 'postern_check_result{check="orders",result="down"}', values: 1 0 1 0 1 0 1x24}
      - {series: 'postern_check_result{check="orders",result="rejected"}', values: 0 1 0 1 0 1 0x24}
      - {series: 'postern_check_result{check="blind",result="down"}', values: 0x30}
      - {series: 'postern_check_result{check="blind",result="unmeasured"}', values: 1x30}
      - {series: 'postern_check_result{check="muted",result="down"}', values: 1x30}
      - {series: 'postern_check_result{check="muted-blind",result="unmeasured"}', values: 1x30}
      - {series: 'postern_check_muted{check="orders"}', values: 0x30}
      - {series: 'postern_check_muted{check="muted"}', values: 1x30}
      - {series: 'postern_check_muted{check="muted-blind"}', values: 1x30}
    promql_expr_test:
      - expr: &firing count by (alertname, severity, check, node) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="PosternCheckFailing",severity="critical",check="orders"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PosternCheckFailing",severity="critical",check="orders"}', value: 1}
          - {labels: '{alertname="PosternCheckUnmeasured",severity="warning",check="blind"}', value: 1}

  - name: a locked hub raises one alert
    interval: 1m
    input_series:
      - {series: 'postern_locked', values: 1x30}
      - {series: 'postern_unconfirmed', values: 0x30}
      - {series: 'postern_node_online{node="web1"}', values: 1x30}
      - {series: 'postern_target_problem{node="web1",target="env",state="behind"}', values: 1x30}
      - {series: 'postern_check_result{check="orders",result="unmeasured"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PosternHubNotSending",severity="warning"}', value: 1}

  - name: so does one that is restored and unconfirmed
    interval: 1m
    input_series:
      - {series: 'postern_locked', values: 0x30}
      - {series: 'postern_unconfirmed', values: 1x30}
      - {series: 'postern_check_result{check="orders",result="unmeasured"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PosternHubNotSending",severity="warning"}', value: 1}

  - name: a silent node is not also behind, and a retry hides no failure
    interval: 1m
    input_series:
      - {series: 'postern_locked', values: 0x30}
      - {series: 'postern_unconfirmed', values: 0x30}
      - {series: 'postern_node_online{node="web1"}', values: 0x30}
      - {series: 'postern_node_online{node="web2"}', values: 1x30}
      - {series: 'postern_target_problem{node="web1",target="env",state="behind"}', values: 1x30}
      - {series: 'postern_target_problem{node="web2",target="env",state="behind"}', values: 1x30}
      - {series: 'postern_target_problem{node="db1",target="env",state="failed"}', values: 1x9 stale 1x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="PosternNodeSilent",severity="warning",node="web1"}', value: 1}
          - {labels: '{alertname="PosternTargetBehind",severity="warning",node="web2"}', value: 1}
          - {labels: '{alertname="PosternTargetFailing",severity="warning",node="db1"}', value: 1}

  - name: what waits for an operator
    interval: 1m
    input_series:
      - {series: 'up{job="postern"}', values: 0x70}
      - {series: 'postern_node_cloned{node="web1"}', values: 1x70}
      - {series: 'postern_backup_failing', values: 1x70}
      - {series: 'postern_webhooks_failing', values: 1x70}
      - {series: 'postern_targets{state="held"}', values: 2x70}
      - {series: 'postern_rollouts{state="halted"}', values: 1x70}
      - {series: 'postern_rollouts{state="running"}', values: 1x70}
      - {series: 'postern_rollouts{state="paused"}', values: 1x70}
      - {series: 'postern_rotation_failed{rotation="db"}', values: 0x70}
      - {series: 'postern_rotation_overdue{rotation="db"}', values: 0x70}
      - {series: 'postern_rotation_unretired{rotation="db"}', values: 1x70}
      - {series: 'postern_check_certificate_expiry_timestamp_seconds{check="soon"}', values: 864000x70}
      - {series: 'postern_check_certificate_expiry_timestamp_seconds{check="later"}', values: 2592000x70}
      # Two certificates of six days: a new one, and one with half a day left.
      - {series: 'postern_check_certificate_start_timestamp_seconds{check="fresh"}', values: 1x70}
      - {series: 'postern_check_certificate_expiry_timestamp_seconds{check="fresh"}', values: 518400x70}
      - {series: 'postern_check_certificate_start_timestamp_seconds{check="stale"}', values: -475200x70}
      - {series: 'postern_check_certificate_expiry_timestamp_seconds{check="stale"}', values: 43200x70}
      - {series: 'postern_config_unusable_files', values: 1x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="PosternHubUnreachable",severity="warning"}', value: 1}
          - {labels: '{alertname="PosternNodeCloned",severity="warning",node="web1"}', value: 1}
          - {labels: '{alertname="PosternBackupUnfit",severity="warning"}', value: 1}
          - {labels: '{alertname="PosternWebhookFailing",severity="warning"}', value: 1}
          - {labels: '{alertname="PosternPushHeld",severity="info"}', value: 1}
          - {labels: '{alertname="PosternRolloutHalted",severity="warning"}', value: 1}
          - {labels: '{alertname="PosternRotationTroubled",severity="warning"}', value: 1}
          - {labels: '{alertname="PosternRolloutPaused",severity="warning"}', value: 1}
          - {labels: '{alertname="PosternCertificateExpiring",severity="warning",check="soon"}', value: 1}
          - {labels: '{alertname="PosternCertificateExpiring",severity="warning",check="stale"}', value: 1}
          - {labels: '{alertname="PosternConfigNotInForce",severity="warning"}', value: 1}

  - name: members that would spoil a failover alert, and one that reboots or is cut off alone does not
    interval: 1m
    input_series:
      - {series: 'postern_locked{job="p",instance="a"}', values: 0x70}
      - {series: 'postern_hub_has_majority{job="p",instance="a"}', values: 1x70}
      - {series: 'postern_hub_has_majority{job="p",instance="c"}', values: 0x70}
      - {series: 'postern_hub_term{job="p",instance="a"}', values: 1x30 2 3 4x40}
      - {series: 'postern_hub_locked{job="p",member="b"}', values: 1x70}
      - {series: 'postern_member_in_step{job="p",member="c"}', values: 0x70}
      - {series: 'postern_member_in_step{job="p",member="rebooted"}', values: 1x60 0x9}
      - {series: 'postern_member_config_differences{job="p",member="b"}', values: 1x70}
      - {series: 'postern_member_shut_out_by_nodes{job="p",member="b"}', values: 0x70}
    promql_expr_test:
      - expr: &members count by (alertname, member) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="PosternStandbyLocked",member="b"}', value: 1}
          - {labels: '{alertname="PosternMemberAway",member="c"}', value: 1}
          - {labels: '{alertname="PosternFailoverWouldDiffer"}', value: 1}

  - name: hubs with no majority raise one alert
    interval: 1m
    input_series:
      - {series: 'postern_hub_has_majority{job="p",instance="a"}', values: 0x30}
      - {series: 'postern_hub_has_majority{job="p",instance="b"}', values: 0x30}
      - {series: 'postern_hub_locked{job="p",member="b"}', values: 1x30}
      - {series: 'postern_hub_term{job="flapping"}', values: 1+1x30}
    promql_expr_test:
      - expr: *members
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PosternNoMajority"}', value: 1}
          - {labels: '{alertname="PosternElectionsFrequent"}', value: 1}

  - name: expiry alerts at once, and exposure if it is not dealt with
    interval: 1m
    input_series:
      - {series: 'postern_secrets_expired{job="past"}', values: 1x70}
      - {series: 'postern_secrets_expiring{job="past"}', values: 0x70}
      - {series: 'postern_secrets_expired{job="soon"}', values: 0x70}
      - {series: 'postern_secrets_expiring{job="soon"}', values: 0x63 2x6}
      - {series: 'postern_secrets_expired{job="fine"}', values: 0x70}
      - {series: 'postern_secrets_expiring{job="fine"}', values: 0x70}
      - {series: 'postern_secrets_exposed{job="fine"}', values: 0x30 3x39}
      - {series: 'postern_secrets_exposed{job="left"}', values: 3x70}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="PosternSecretsExpiring",job="past"}', value: 1}
          - {labels: '{alertname="PosternSecretsExpiring",job="soon"}', value: 1}
          - {labels: '{alertname="PosternSecretsExposed",job="left"}', value: 1}
