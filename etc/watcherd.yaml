# yaml-language-server: $schema=watcherd.schema.json
#
# An example. `watcherctl init URL` writes a config for your own feed, and
# docs/configuration.md lists every setting. Relative paths start at this file's folder.

# The state database and the runs' logs. Under systemd and in the image, only
# /var/lib/watcherd can be written.
state_dir: /var/lib/watcherd/state

http:
  listen: "127.0.0.1:8480"

# Leave this section out to send no email.
email:
  host: smtp.example.com
  security: starttls                # or tls, or none
  username: watcherd
  password: "${SMTP_PASSWORD}"      # or "${file:/path/to/secret}"
  from: watcherd@example.com
  to: [data@example.com]

# Slack, PagerDuty and signed webhooks each take a choice of events: see docs/alerts.md.
alerts:
  team: {type: slack, url: "${SLACK_WEBHOOK_URL}"}

connections:
  # Also local, gcs, azure, sftp, ftp and hdfs.
  aws:
    type: s3
    bucket: example-adobe-feeds
    region: us-east-1               # with no keys, AWS's own credential chain is used
  adobe:
    type: adobe_api                 # an OAuth server-to-server credential, for the audit
    client_id: "${ADOBE_CLIENT_ID}"
    client_secret: "${ADOBE_CLIENT_SECRET}"

stores:
  lake:
    location: /var/lib/watcherd/lake   # or s3://, gs:// or az://

runtimes:
  default:
    master: "local[*]"
    time_limit: 6h

watchers:
  shop:
    description: The web shop, hourly
    tags: [commerce]
    connection: aws
    path: hit_data
    report_suite: shop              # with it, Adobe's own file names need no pattern
    frequency: hourly               # or daily, or 15m
    timezone: America/New_York      # the report suite's, not this machine's
    # history: {path: history}      # daily files of earlier days, loaded behind fresh ones
    poll_interval: 30m
    complete_day: true              # false: each hour fires as it arrives
    late_after: 6h                  # a missing hour is reported this long after its end
    timeout: 12h                    # counted from the day's end
    on_timeout: ignore              # or process_partial, to build what has come

apps:
  web:
    watcher: shop
    store: lake
    prefix: aa                      # aa_tb_raw, aa_tb_event, aa_tb_session, ...
    # Edits below reach production with `watcherctl deploy web`.
    event:
      mapping:
        - {name: cust_field2, label: Campaign, function: "lower(trim(post_evar2))"}
    # Compares each day with Adobe's own reports, and explains what differs.
    audit:
      connection: adobe
      granularity: hourly
      thresholds: {revenue: 0.5%}
    # More that an app can do:
    # metrics: {aov: revenue / orders}                  # and segments: docs/segments.md
    # connector: {}                                     # XDM events: docs/connector.md
    # publish: {exports: {format: parquet}}             # files, warehouses: docs/publishing.md
    # privacy: {hash: [ip], key: "${PRIVACY_KEY}"}      # docs/privacy.md
    # retention: {tb_raw: 90d}
