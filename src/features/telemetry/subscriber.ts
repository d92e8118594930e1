import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { latestConversation } from '../../agent/context/conversations';
import type { WorkerHost } from '../../agent/session/host';
import { SecretScope } from '../../agent/session/secret-scope';
import { SessionStore } from '../../agent/state/session-store';
import { builtInTools } from '../../agent/tools/tool-registry';
import type { Environment } from '../../core/environment';
import { messageOf } from '../../core/errors';
import { workerSecrets } from '../../platform/secrets/credentials';
import type { Secrets } from '../../platform/secrets/redaction';
import { emissions, type Emitted } from '../../platform/store/event-log';
import type { Destinations, Warn } from './destinations';
import { Follower } from './follower';
import { openOtlp } from './otlp';

const MAX_FOLLOWERS = 1000;

/** Gives each event that this process logs to the follower of its log. No session waits for that. */
export async function subscribe(
  host: WorkerHost,
  env: Environment,
  destinations: Destinations,
  warn: Warn,
): Promise<AsyncDisposable> {
  const otlp = openOtlp(destinations, env, warn);
  const tools = new Set((await builtInTools()).map(({ name }) => name));
  const ownSecrets = env.LONGHAUL_TELEMETRY_CONTENT === '1' ? workerSecrets(env) : undefined;
  const followers = new LRUCache<string, Follower>({ max: MAX_FOLLOWERS });
  const pending = new Set<Promise<void>>();

  function take(message: unknown): void {
    const emitted = message as Emitted;
    const { log, event } = emitted;
    if (!log.folder.startsWith(path.join(host.home, path.sep))) return;
    const findSecrets = ownSecrets && (() => secretsOf(host, log.sessionId, ownSecrets));
    const follower = followers.get(log.folder) ?? new Follower(log, tools, findSecrets);
    followers.set(log.folder, follower);
    const work = follower
      .take(emitted)
      .then((observation) => observation && otlp.send(observation))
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

async function secretsOf(host: WorkerHost, sessionId: string, workers: Secrets): Promise<Secrets | undefined> {
  const conversation = await latestConversation(new SessionStore(host, sessionId));
  return conversation && [...workers, ...(await SecretScope.of(host.environments, conversation).known())];
}
