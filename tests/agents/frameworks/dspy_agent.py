import os
import sys

import dspy
from tools import get_order, refund

dspy.configure(
    lm=dspy.LM("openai/m", cache=False), adapter=dspy.ChatAdapter() if "chat" in sys.argv else None
)
print(dspy.ReAct("request -> answer", [get_order, refund])(request=os.environ["TRIALSCOPE_PROMPT"]).answer)
