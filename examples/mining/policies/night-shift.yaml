code: night-shift
version: 2.0.0

# Each agent has its own tools and no more. A child never acts under its parent's grants.
grants:
  - agent: supervisor
    capabilities: [task:run, measure_throughput, delegate:maintenance, delegate:fleet]
    scope: {site: north-pit}
  - agent: maintenance
    capabilities: [task:run, diagnose, order_repair, message_agent, shared-memory:write]
    scope: {site: north-pit}
  - agent: fleet
    capabilities: [task:run, reinstate, forecast, hire_trucks, move_trucks]
    scope: {site: north-pit}
  - agent: dispatch
    capabilities: [task:run, move_trucks]
    scope: {site: north-pit}
  - agent: blasting
    capabilities: [task:run, book_blast]
    scope: {site: north-pit}
  - agent: safety
    capabilities: [task:run, close_bench]
    scope: {site: north-pit}
  - agent: planning
    capabilities: [task:run]
    scope: {site: north-pit}
  - agent: production
    capabilities: [task:run]
    scope: {site: north-pit}
  - agent: esg
    capabilities: [task:run]
    scope: {site: north-pit}
  - agent: advisor
    capabilities: [task:run, delegate:production, delegate:esg, shared-memory:read]
    scope: {site: north-pit}

rules:
  # The price comes from the goal's evidence, so an agent cannot understate it.
  # With no price, the manager is asked.
  - name: contractor-spend
    capability: hire_trucks
    when: >
      !has(context.contractor) || !has(context.contractor.usd_per_truck)
      || double(args.trucks) * double(context.contractor.usd_per_truck) > 2000.0
    outcome: require_approval
    approval: {roles: [mine-manager], expires: 2h}

  - name: blast-permit
    capability: book_blast
    outcome: require_approval
    approval: {roles: [shotfirer], expires: 8h}
