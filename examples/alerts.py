"""A simulated fraud model loses recall in one country. An alert on merged shards names it."""

import numpy as np

from streamtally import Alert, Confusion, Grouped

rng = np.random.default_rng(0)
shards = [Grouped(Confusion(), by="country") for _ in range(4)]
alert = Alert("recall<0.75")

for hour in range(24):
    for shard in shards:
        country = rng.choice(["BR", "DE", "JP", "US"], 5000)
        recall = np.where((country == "JP") & (8 <= hour < 14), 0.45, 0.9)
        y_true = rng.random(5000) < 0.01
        y_pred = rng.random(5000) < np.where(y_true, recall, 0.005)
        shard.update_many({"country": country}, y_true, y_pred)

    before, merged = alert.state, shards[0] + shards[1] + shards[2] + shards[3]
    if alert.check(merged) != before:
        print(f"{hour + 1:2}:00  {alert.state:6}  all-time recall {merged.overall().recall():.2f}")

for firing in alert.firings:
    print(
        f"{firing.key or 'overall'}: recall of about {firing.value:.2f}, "
        f"fired at event {firing.event}, resolved at {firing.resolved_event}"
    )
