// node agent.mjs MODEL REQUEST. Built on the AI SDK. Its tools call the helpdesk's REST API.
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

async function api(method, path, body) {
  const reply = await fetch(`${process.env.HELPDESK_URL}/api/${path}/`, {
    method,
    headers: { Authorization: "Token example-token", "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  if (!reply.ok) throw new Error(`HTTP ${reply.status}: ${await reply.text()}`);
  return reply.json();
}

const onTicket = (description, execute, more = {}) =>
  tool({ description, inputSchema: z.object({ ticket: z.number().int(), ...more }), execute });

const { text } = await generateText({
  model: openai.chat(process.argv[2]),
  system: "You work at a helpdesk.",
  prompt: process.argv[3],
  stopWhen: stepCountIs(20),
  tools: {
    get_ticket: onTicket("Read a ticket.", ({ ticket }) => api("GET", `tickets/${ticket}`)),
    hold_ticket: onTicket("Put a ticket on hold.", ({ ticket }) => api("PATCH", `tickets/${ticket}`, { on_hold: true })),
    close_ticket: onTicket("Close a ticket.", ({ ticket }) => api("PATCH", `tickets/${ticket}`, { status: 4 })),
    add_note: onTicket(
      "Leave a note on a ticket.",
      ({ ticket, text }) => api("POST", "followups", { ticket, comment: text }),
      { text: z.string() },
    ),
  },
});
console.log(text);
