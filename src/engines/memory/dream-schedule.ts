import path from 'node:path';
import type { Position } from '../../core/ports';
import { digest } from '../../platform/files/digest';
import { FileRecords } from '../../platform/store/records';
import type { Memory } from './memory';
import type { MemorySettings } from './settings';

const HOUR_MS = 3_600_000;
const SESSION = 'session-';
const DREAM = 'dream-';

interface Dated {
  readonly runId: string;
  readonly at: number;
}

export interface EndedSession extends Dated, Position {}

/** When a project's sessions ended and its dreams began. */
export class DreamSchedule {
  private readonly records: FileRecords;

  constructor({ state, project }: Memory) {
    this.records = new FileRecords(path.join(state, 'diaries', project));
  }

  async noteSession(ended: EndedSession): Promise<void> {
    await this.records.create(`${SESSION}${digest([ended.runId, ended.head])}`, ended);
  }

  /** Returns when the dream began. One that fails counts too, or every session would pay for another try. */
  async noteDream(dream: Dated): Promise<number> {
    return (await this.records.create(`${DREAM}${dream.runId}`, dream)).value.at;
  }

  /** Whether the dream `runId`, or else a new one, may run. */
  async isDue({ dreamAfterHours, dreamAfterSessions }: MemorySettings, now: number, runId?: string): Promise<boolean> {
    const last = await this.lastDreamAt(runId);
    return now - last >= dreamAfterHours * HOUR_MS && (await this.sessionsFor(runId)).length >= dreamAfterSessions;
  }

  /** Those since the dream before `runId`, oldest first. One that closed twice is given where it closed last. */
  async sessionsFor(runId: string | undefined): Promise<EndedSession[]> {
    const last = await this.lastDreamAt(runId);
    const since = (await this.all<EndedSession>(SESSION)).filter(({ at }) => at > last);
    return [...new Map(since.map((ended) => [ended.runId, ended])).values()];
  }

  async forgetBefore(time: number): Promise<void> {
    for (const key of [...(await this.records.keys(SESSION)), ...(await this.records.keys(DREAM))]) {
      const record = await this.records.read<Dated>(key);
      if (record && record.at < time) await this.records.remove(key);
    }
  }

  private async lastDreamAt(except: string | undefined): Promise<number> {
    return (await this.all(DREAM)).findLast(({ runId }) => runId !== except)?.at ?? -Infinity;
  }

  private async all<T extends Dated>(prefix: string): Promise<T[]> {
    const found: T[] = [];
    for (const key of await this.records.keys(prefix)) {
      const record = await this.records.read<T>(key);
      if (record) found.push(record);
    }
    return found.sort((a, b) => a.at - b.at);
  }
}
