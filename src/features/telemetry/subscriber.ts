import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { latestConversation } from '../../agent/context/conversations';
import type { Host } from '../../agent/session/host';
import { SecretScope } from '../../agent/session/secret-scope';
import { SessionStore } from '../../agent/state/session-store';
import { builtInTools } from '../../agent/tools/tool-registry';
import type { Environment } from '../../core/environment';
import { messageOf } from '../../core/errors';
import { emissions, type Emitted, type EventLog } from '../../platform/store/event-log';
import type { Destinations, Warn } from './destinations';
import { Follower } from './follower';
import { metricsOn } from './metrics';
import { Otlp } from './otlp';
import { Redactor } from './redactor';

const MAX_FOLLOWERS = 1000;

/** Gives each event that this process logs to the follower of its log. No session waits for that. */
export async function subscribe(
  host: Host,
  env: Environment,
  destinations: Destinations,
  warn: Warn,
): Promise<AsyncDisposable> {
  const otlp = new Otlp(destinations, env, warn);
  const measure = metricsOn(otlp.meter);
  const tools = new Set((await builtInTools()).map(({ name }) => name));
  const redactor = env.LONGHAUL_TELEMETRY_CONTENT === '1' ? Redactor.of(env) : undefined;
  const followers = new LRUCache<string, Follower>({ max: MAX_FOLLOWERS });
  const pending = new Set<Promise<void>>();

  function followerOf(log: EventLog): Follower {
    const follower =
      followers.get(log.folder) ?? new Follower(log, tools, redactor && redacting(redactor, host, log.sessionId));
    followers.set(log.folder, follower);
    return follower;
  }

  function take(message: unknown): void {
    const emitted = message as Emitted;
    const { log, event } = emitted;
    if (!log.folder.startsWith(path.join(host.home, path.sep))) return;
    const work = followerOf(log)
      .take(emitted)
      .then((observation) => {
        if (!observation) return;
        measure(observation);
        otlp.send(observation);
      })
      .catch((error: unknown) => warn(`A ${event.type} event was not exported: ${messageOf(error)}`))
      .finally(() => pending.delete(work));
    pending.add(work);
  }

  emissions.subscribe(take);
  return {
    async [Symbol.asyncDispose]() {
      emissions.unsubscribe(take);
      await Promise.all(pending);
      await otlp.shutdown();
    },
  };
}

/** Looks up a session's secrets, each time that it is called. */
function redacting(redactor: Redactor, host: Host, sessionId: string): () => Promise<Redactor | undefined> {
  return async () => {
    const conversation = await latestConversation(new SessionStore(host, sessionId));
    return conversation && redactor.knowing(await SecretScope.of(host.environments, conversation).known());
  };
}
