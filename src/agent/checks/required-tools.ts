// The tools that a session must have used before its work counts as done.
import { UserError } from '../../core/errors';
import type { Position } from '../../core/ports';
import { callsIn } from '../context/conversation';
import type { StepScope } from '../session/session';
import type { SessionSetup } from '../state/entries';
import { entriesFor, serversOf } from '../tools/availability';

/** A name as in an agent's `tools`: `Bash`, `mcp__tracker__search`, or `mcp__tracker` for any of that server's. */
const isNamed = (name: string, tool: string): boolean => entriesFor([name], tool).length > 0;

/** A session that could never meet the condition is not worth starting. */
export function assertCanUseRequiredTools(setup: SessionSetup): void {
  const servers = serversOf(setup).map(({ name }) => `mcp__${name}`);
  const tools = [...setup.tools.map(({ name }) => name), ...servers];
  for (const name of setup.options.requiredTools ?? []) {
    if (name.includes('('))
      throw new UserError(
        `requiredTools takes the names of tools, and ${name} is a rule. To require a command, use verify.`,
      );
    if (!tools.some((tool) => isNamed(name, tool)) && !servers.some((server) => isNamed(server, name)))
      throw new UserError(
        `requiredTools names ${name}, which this session lacks or may not use. It has: ${tools.join(', ')}.`,
      );
  }
}

/** What the model is told if some have had no call that succeeded. */
export async function aboutRequiredTools(scope: StepScope): Promise<string | undefined> {
  let missing = scope.conversation.setup.options.requiredTools ?? [];
  if (missing.length === 0) return undefined;
  for await (const tool of toolsUsed(scope)) {
    missing = missing.filter((name) => !isNamed(name, tool));
    if (missing.length === 0) return undefined;
  }
  return `The user requires a successful call of each of these tools, and there has been none of: ${missing.join(', ')}.`;
}

/** Newest first, and from the transcript: a call still counts after a compaction or a resume, or it might be made twice. */
async function* toolsUsed({ session, conversation }: StepScope): AsyncGenerator<string> {
  const succeeded = new Set<string>();
  for (let at: Position | undefined = { sessionId: session.id, head: conversation.head }; at;) {
    const { sessionId, head }: Position = at;
    const entry = await session.store.of(sessionId).transcript.get(head);
    const start = entry.kind === 'epoch' && entry.change.cause === 'start' ? entry.change : undefined;
    // The results of a run that was terminated in mid-round are only in the start of the next.
    const carried =
      entry.kind === 'epoch' ? entry.snapshot.parts.flatMap((part) => (part.kind === 'round' ? part.results : [])) : [];
    for (const { toolUseId, status } of entry.kind === 'input' ? entry.results : carried)
      if (status === 'ok') succeeded.add(toolUseId);
    if (entry.kind === 'answer')
      yield* callsIn(entry.answer.content).flatMap(({ id, name }) => (succeeded.has(id) ? name : []));
    at = entry.parent === null ? start?.from : { sessionId, head: entry.parent };
  }
}
