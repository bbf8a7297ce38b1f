"""Decides, as a page is fetched, whether it is owed a rendering."""

from swarm.agent.model.records import RenderState
from swarm.agent.rendering.sampler import Sampler
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.visit import PROCEED, Answer, Visit
from swarm.web.extract.scripted import Outline, outline_of
from swarm.web.extract.text import MAX_PARSED_BYTES, is_html
from swarm.web.http.response import Response


class RenderPolicy:
    """The step of a visit that applies `--render`. `has_browser` falls if ours does not start."""

    def __init__(
        self, shared: SharedState, sampler: Sampler, recorder: Recorder, has_browser: bool
    ) -> None:
        self.has_browser = has_browser
        self._shared = shared
        self._sampler = sampler
        self._recorder = recorder

    def can_render(self) -> bool:
        return self.has_browser and self._shared.settings.render_mode != "never"

    async def judge(self, visit: Visit) -> Answer:
        mode = self._shared.settings.render_mode
        if mode != "never" and visit.reading.is_page:
            visit.rendering = await self._state_for(visit, mode)
        return PROCEED

    async def outline(self, response: Response) -> Outline | None:
        """None unless the response is a page with scripts."""
        if not is_html(response):
            return None
        parse = self._recorder.parse
        return await parse(response, lambda: outline_of(response.content(MAX_PARSED_BYTES)))

    async def _state_for(self, visit: Visit, mode: str) -> RenderState:
        # A queued record says how its last visit went. What an unchanged page loads may change.
        earlier = RenderState(visit.record.rendering)
        if visit.comparison.is_revisit:
            state = earlier or (RenderState.ON_TRIAL if mode == "always" else RenderState.NONE)
        elif not is_html(visit.response):
            state = RenderState.NONE
        elif mode == "always" or earlier == RenderState.OWED:
            state = earlier or RenderState.ON_TRIAL
        elif (outline := await self.outline(visit.response)) is None:
            state = RenderState.NONE
        elif not self.has_browser:
            state = RenderState.ON_TRIAL if outline.is_shell else RenderState.NONE
        else:
            may_pay = self._sampler.may_pay(visit.host_name, outline)
            state = RenderState.ON_TRIAL if may_pay else RenderState.NONE
        return RenderState.NO_BROWSER if state and not self.has_browser else state
