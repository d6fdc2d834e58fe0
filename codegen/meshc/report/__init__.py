"""Presents a run's statistics to a person: as a few lines of text, and as a web page."""

from meshc.report.invocation import Invocation, ScopeSurvey, title_of
from meshc.report.page import render_page
from meshc.report.state_hints import StateSurvey
from meshc.report.summary import summarise

__all__ = ["Invocation", "ScopeSurvey", "StateSurvey", "render_page", "summarise", "title_of"]
