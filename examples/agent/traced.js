// Reports a tool's call to trialscope, which makes it an exact step. Outside a recording it only runs the tool.
export async function traced(tool, args, run) {
  const url = process.env.TRIALSCOPE_CALLS_URL;
  if (!url) return run(args);
  const post = (path, body) => fetch(url + path, { method: "POST", body: JSON.stringify(body) }).then((r) => r.json());
  const { call, error } = await post("", { tool, args, traced: ["refund", "send_mail"] });
  if (error) throw new Error(error);
  try {
    const result = await run(args);
    await post(`/${call}`, { result });
    return result;
  } catch (failure) {
    await post(`/${call}`, { error: String(failure) });
    throw failure;
  }
}
