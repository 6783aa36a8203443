"""An open pit, with an agent of each of ten categories. The models are rules: no API key."""

import crew
import pit_tools as pit
import specialists

from remit import Agent, message_agent
from remit.memory_tools import recall_shared, remember_shared

maintenance = Agent(
    "maintenance",
    crew.repair_what_is_quick,
    category="maintenance",
    description="Orders the repairs that are done in time. Ask: 'Repair within 2 h.'",
    tools=[pit.diagnose, pit.order_repair, remember_shared, message_agent],
)
fleet = Agent(
    "fleet",
    crew.spread_the_trucks,
    category="fleet",
    description="Spreads the trucks, and hires what a target needs. Ask: 'Reach 1200 t/h.'",
    tools=[pit.reinstate, pit.forecast, pit.hire_trucks, pit.move_trucks],
)
supervisor = Agent(
    "supervisor",
    crew.recover_haulage,
    category="shift_supervisor",
    description="Brings haulage back to its target at the least cost.",
    tools=[pit.measure_throughput],
    delegates=[maintenance, fleet],
    default=True,
)

dispatch = Agent(
    "dispatch",
    specialists.shorten_the_queues,
    category="dispatch",
    description="Sends each empty truck to the shovel that can load it first.",
    tools=[pit.move_trucks],
)
blasting = Agent(
    "blasting",
    specialists.time_the_blast,
    category="drill_and_blast",
    description="Books a blast whose vibration stays within the limit.",
    tools=[pit.book_blast],
)
safety = Agent(
    "safety",
    specialists.watch_the_walls,
    category="safety",
    description="Closes the benches whose walls move fast, or ever faster.",
    tools=[pit.close_bench],
)
planning = Agent(
    "planning",
    specialists.feed_the_mill,
    category="planning",
    description="Chooses the richest blocks that fill the mill.",
)
production = Agent(
    "production",
    specialists.project_the_shift,
    category="production",
    description="Projects the shift's tonnes against its plan.",
)
esg = Agent(
    "esg",
    specialists.count_emissions,
    category="esg",
    description="Works out the carbon for each tonne, and checks the dust.",
)
advisor = Agent(
    "advisor",
    specialists.brief_the_board,
    category="executive_advisor",
    description="Briefs on production, emissions and what is still down.",
    tools=[recall_shared],
    delegates=[production, esg],
)
