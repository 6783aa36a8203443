code: simulation
version: 1
grants:
  - agent: worker
    capabilities: [task:run, pay, wire, look, ship, "memory:*"]
  - agent: flow
    capabilities: [task:run, pay, wire, look, ship, delegate:worker]
  - {agent: lead, capabilities: [task:run, delegate:worker]}
  - {agent: team, capabilities: [task:run, "delegate:*"]}
  - {agent: a, capabilities: [task:run]}
  - {agent: b, capabilities: [task:run]}
rules:
  - name: large
    capability: pay
    when: args.amount > 80
    outcome: require_approval
    approval: {quorum: 2, expires: 20s}
  - name: ceiling
    capability: wire
    when: args.amount > 90
    outcome: deny
  - name: watched-site
    capability: task:run
    when: scope.site == "watched"
    outcome: require_approval
budgets:
  - {name: payments, scope: {site: metered}, capability: pay, calls: 3, period: 36500d}
  - {name: actions, scope: {site: metered}, capability: "*", calls: 12, period: 36500d}
  - {name: thought, scope: {site: metered}, tokens: 80, period: 36500d}
  - {name: pace, scope: {site: metered}, tokens: 30, period: 2s, per: agent}
