import type { Part } from '../state/entries';
import type { View } from './conversation';

/** What a later part on the same topic has replaced, and the skills of earlier user turns. */
export function outdatedIn({ parts, toolState }: View): Set<Part> {
  const outdated = new Set<Part>();
  const laterTopics = new Set<string | undefined>();
  for (const part of parts.toReversed()) {
    if (part.kind !== 'standing' && part.kind !== 'skill') continue;
    const hasLapsed = part.kind === 'skill' && !toolState.skills.some(({ name }) => `/${name}` === part.topic);
    if (hasLapsed || laterTopics.has(part.topic)) outdated.add(part);
    laterTopics.add(part.topic);
  }
  return outdated;
}

/** Drops those that cost the cache nothing: the ones after the start that `view` still shares with `cached`. */
export function withoutOutdated(view: View, cached: readonly Part[] = []): View {
  const outdated = outdatedIn(view);
  const firstChange = view.parts.findIndex((part, index) => part !== cached[index]);
  if (firstChange < 0) return view;
  return { ...view, parts: view.parts.filter((part, index) => index < firstChange || !outdated.has(part)) };
}

/** By name. Unlike the tools' state, the parts are true of a conversation that was rewound to before a message. */
export function skillsOfLastUserTurn({ parts }: View): string[] {
  const { turn } = parts.findLast(({ kind }) => kind === 'user') ?? {};
  const since = parts.slice(parts.findIndex((part) => part.kind === 'user' && part.turn === turn));
  return [...new Set(since.flatMap((part) => (part.kind === 'skill' ? (part.topic?.slice('/'.length) ?? []) : [])))];
}

/** What the model was last told on a topic. */
export function saidOn({ parts }: View, topic: string): string | undefined {
  const part = parts.findLast((one) => one.kind !== 'round' && one.topic === topic);
  return part?.kind === 'round' ? undefined : part?.text;
}
