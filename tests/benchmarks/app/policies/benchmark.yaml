# Twenty rules, of which five apply to each call.
code: benchmark
version: 1.0.0
grants:
  - {agent: standard, capabilities: [task:run, look_up, book]}
  - {agent: gated, capabilities: [task:run, release]}
  - {agent: long, capabilities: [task:run, look_up]}
  - {agent: ten-steps, capabilities: [task:run]}
  - {agent: wide, capabilities: [task:run, look_up, delegate:echo]}
  - {agent: echo, capabilities: [task:run]}
  - {agent: chat, capabilities: [task:run]}
rules:
  - name: task-run-1
    capability: task:run
    when: scope.site == "closed"
    outcome: deny
  - name: task-run-2
    capability: task:run
    when: requested_by == ""
    outcome: require_approval
  - name: task-run-3
    capability: task:run
    when: scope.site.startsWith("test-")
    outcome: deny
  - name: task-run-4
    capability: task:run
    when: size(scope) > 10
    outcome: require_approval
  - name: task-run-5
    capability: task:run
    when: requested_by.endsWith("@blocked.example")
    outcome: deny
  - name: look-up-1
    capability: look_up
    when: args.order_id == ""
    outcome: deny
  - name: look-up-2
    capability: look_up
    when: size(args.order_id) > 64
    outcome: require_approval
  - name: look-up-3
    capability: look_up
    when: args.order_id.startsWith("held-")
    outcome: deny
  - name: look-up-4
    capability: look_up
    when: scope.site in ["east", "west"]
    outcome: require_approval
  - name: look-up-5
    capability: look_up
    when: requested_by == "guest"
    outcome: deny
  - name: book-1
    capability: book
    when: args.amount > 10000
    outcome: deny
  - name: book-2
    capability: book
    when: args.amount <= 0
    outcome: require_approval
  - name: book-3
    capability: book
    when: args.amount > 500 && scope.site != "main"
    outcome: deny
  - name: book-4
    capability: book
    when: args.order_id.contains("..")
    outcome: require_approval
  - name: book-5
    capability: book
    when: requested_by == "guest" && args.amount > 10
    outcome: deny
  - name: release-1
    capability: release
    when: args.order_id == ""
    outcome: deny
  - name: release-2
    capability: release
    when: size(args.order_id) > 64
    outcome: require_approval
  - name: release-3
    capability: release
    when: args.order_id.startsWith("held-")
    outcome: deny
  - name: release-4
    capability: release
    when: scope.site == "closed"
    outcome: require_approval
  - name: release-5
    capability: release
    when: requested_by == "guest"
    outcome: deny
