/** The SDK's stdio transport, which also tells when the answer to a request has left this process. */
import type { JSONRPCMessage, RequestId } from "@modelcontextprotocol/server";
import type { StdioServerTransport } from "@modelcontextprotocol/server/stdio";

export function tellingOfAnswers(transport: StdioServerTransport) {
  const awaited = new Map<RequestId, (isWritten: boolean) => void>();
  const send = transport.send.bind(transport);
  transport.send = async (message: JSONRPCMessage) => {
    const tell = "method" in message || message.id === undefined ? undefined : awaited.get(message.id);
    try {
      await send(message);
      // The SDK is content once the stream has the text in its buffer.
      if (tell) tell(!(await new Promise((flushed) => process.stdout.write("", flushed))) && "result" in message);
    } finally {
      tell?.(false);
    }
  };
  /** Whether the request `id` got its result before it was `cancelled`. */
  return (id: RequestId, cancelled: AbortSignal): Promise<boolean> =>
    new Promise<boolean>((resolve) => {
      awaited.set(id, resolve);
      cancelled.addEventListener("abort", () => resolve(false));
      if (cancelled.aborted) resolve(false);
    }).finally(() => awaited.delete(id));
}
