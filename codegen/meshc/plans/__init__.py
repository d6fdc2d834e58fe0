"""What the planners decide, why, and the file that holds it. See docs/reference/planning.md."""

from meshc.plans.model import (
    Decision,
    MeshDecision,
    MeshPlan,
    OpDecision,
    Plan,
    Planning,
    Progress,
    Rival,
)
from meshc.plans.names import function_name, match_decisions, name_in_plan, plan_names
from meshc.plans.reader import read_plan
from meshc.plans.writer import plan_text, write_plan

__all__ = [
    "Decision",
    "MeshDecision",
    "MeshPlan",
    "OpDecision",
    "Plan",
    "Planning",
    "Progress",
    "Rival",
    "function_name",
    "match_decisions",
    "name_in_plan",
    "plan_names",
    "plan_text",
    "read_plan",
    "write_plan",
]
