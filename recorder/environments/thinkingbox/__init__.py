"""The `thinkingbox` kind: scenarios of Microsoft's ThinkingBox, driven through its Session Proxy."""

from recorder.environments.thinkingbox.environment import ThinkingBoxEnvironment

__all__ = ["ThinkingBoxEnvironment"]
