"""The training loop: decide, step, learn."""

from collections.abc import Callable, Mapping
from threading import Event

from demotools.envs.agent_env import AgentEnv, Steps
from demotools.progress import progress_bar
from demotools.rl.interfaces import OnlineTrainer
from demotools.spec import ActionBuffers
from demotools.training.collector import Collector
from demotools.training.session import Session


def train_offline(session: Session, stop: Event) -> None:
    """Cloning, or the pretraining before RL."""
    trainer = session.trainer
    if not trainer.offline_updates_left:
        return
    with progress_bar(f"Cloning {session.name}", trainer.offline_updates_left, "update") as bar:
        while trainer.offline_updates_left and not stop.is_set():
            trainer.update_offline()
            session.after_progress()
            bar.update()
    session.summarize()


def train_online(
    env: AgentEnv, news: Mapping[str, Steps], session_for: Callable[[str], Session], stop: Event
) -> None:
    """Run until every behavior has its steps. One that has them goes on acting for the others."""
    active: dict[str, tuple[Session, Collector]] = {}
    with progress_bar("Training", 0, "step") as bar:
        while not stop.is_set():
            for behavior in [name for name in env.behavior_specs if name not in active]:
                session = session_for(behavior)
                train_offline(session, stop)
                active[behavior] = session, Collector(behavior, session.trainer.context.metrics)
                bar.reset(sum(each.settings.max_steps for each, _ in active.values()))
                bar.update(sum(each.trainer.steps for each, _ in active.values()))
                if isinstance(session.trainer, OnlineTrainer):
                    session.start_clock()

            actions: dict[str, ActionBuffers] = {}
            for behavior, steps in news.items():
                session, collector = active[behavior]
                trainer, transitions = session.trainer, collector.complete(steps)
                if transitions and isinstance(trainer, OnlineTrainer) and not session.is_finished:
                    trainer.learn(transitions)
                    session.after_progress()
                    bar.update(len(transitions))
                if steps.endings:
                    trainer.policy.memories.forget(steps.endings.agent_ids)
                if steps.decisions:
                    info = session.sample(steps.decisions)
                    collector.remember(steps.decisions, info)
                    actions[behavior] = info.actions
            if stop.is_set() or (active and all(each.is_finished for each, _ in active.values())):
                return
            news = env.step(actions)
