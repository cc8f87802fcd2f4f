# The demo's config. `watcherctl init URL` writes one for a real feed.
state_dir: state
http:
  listen: "127.0.0.1:$port"

connections:
  drop: {type: local, root: feeds}
  adobe: $adobe

stores:
  lake: {location: lake}

watchers:
  shop:
    description: A made-up shop
    tags: [demo]
    connection: drop
    report_suite: shop
    currency: USD
    frequency: hourly
    timezone: America/New_York
    poll_interval: 2s
    late_after: null              # the made-up feed stops when the demo ends
    timeout: 12h
    on_timeout: process_partial   # a day that times out is built with what it has
    adobe: {connection: adobe, resend: ask}

apps:
  web:
    watcher: shop
    store: lake
    audit: {connection: adobe, granularity: hourly, lag: 0s}
    segments:
      buyers: {visits: {left: orders, operator: ">", right: 0}}
      home_then_bought:
        visitors:
          sequence:
            - {left: page, right: home}
            - {left: orders, operator: ">", right: 0}
          within: 7d
      abandoned_carts:
        visits:
          and:
            - {left: cart_adds, operator: ">", right: 0}
            - not: buyers
    metrics:
      aov: revenue / orders
      buyers_page_views: {formula: page_views, segment: buyers}
    classifications:
      campaign: {file: campaigns.tab}
      product: {file: products.csv}
    marketing_channels: {1: Paid Search, 2: Natural Search, 3: Email, 4: Affiliates, 8: Referrals}
    prefix: aa
