// What a batch's later items are told. Each change is a new version in the store, so any host or the user may make one.
import { SessionStore } from '../../../agent/state/session-store';
import { UserError } from '../../../core/errors';
import { MAX_GUIDANCE_CHARS } from '../../../core/job';
import { plural } from '../../../core/text';
import type { Records } from '../../../platform/store/records';
import type { Storage } from '../../../platform/store/storage';
import { readJobText } from '../job/job-file';
import type { Batch } from '../state/batches';
import type { Ledger } from '../state/ledger';

const MAX_PLAYBOOK_CHARS = 20_000;
const SHORTEN_IT = 'Shorten it, since every item is sent all of it.';

export interface PlaybookVersion {
  /** 0 for the empty one. */
  readonly number: number;
  /** From a file, or as the user last edited it. Longhaul never rewrites this. */
  readonly kept: string;
  /** Written by a model since then. */
  readonly lessons: readonly string[];
  /** What the user has sent to the batch. Unlike the rest, it speaks for the user. */
  readonly guidance: readonly string[];
}

type PlaybookContent = Omit<PlaybookVersion, 'number'>;

const EMPTY: PlaybookVersion = { number: 0, kept: '', lessons: [], guidance: [] };

/** Each remembers the version that it read last, so that an item's start does not grow with their number. */
const OPEN = new WeakMap<Ledger, Playbook>();

export function playbookOf({ host, ledger, plan }: Batch): Playbook {
  const playbook = OPEN.get(ledger) ?? new Playbook(host, plan.playbookOf ?? ledger.batchId);
  OPEN.set(ledger, playbook);
  return playbook;
}

export class Playbook {
  private readonly versions: Records;
  private known = EMPTY;

  constructor(storage: Storage, batchId: string) {
    this.versions = new SessionStore(storage, batchId).records('playbook');
  }

  async current(): Promise<PlaybookVersion> {
    let version = this.known;
    for (let next; (next = await this.versions.read<PlaybookVersion>(String(version.number + 1)));) version = next;
    if (version.number > this.known.number) this.known = version;
    return version;
  }

  /** Has no effect once there is a version. */
  async seed(content: Partial<PlaybookContent>): Promise<void> {
    const first = { ...EMPTY, ...content, number: 1 };
    if (textOfPlaybook(first) || first.guidance.length > 0) await this.versions.create('1', first);
  }

  /** `edit` is asked again if another writer came first. It gives undefined to leave things as they are. */
  async change(edit: (current: PlaybookVersion) => Partial<PlaybookContent> | undefined): Promise<PlaybookVersion> {
    for (;;) {
      const current = await this.current();
      const changes = edit(current);
      if (!changes) return current;
      const number = current.number + 1;
      const { value, created } = await this.versions.create(String(number), { ...current, ...changes, number });
      if (created) return value;
    }
  }

  /** The oldest guidance makes room. */
  guide(texts: readonly string[]): Promise<PlaybookVersion> {
    return this.change(({ guidance }) => {
      const all = [...guidance.filter((text) => !texts.includes(text)), ...new Set(texts)];
      while (all.length > 1 && all.join('').length > MAX_GUIDANCE_CHARS) all.shift();
      return all.join('\0') === guidance.join('\0') ? undefined : { guidance: all };
    });
  }

  /** `text` takes the place of the version `seen`. Lessons that have come since then stay. */
  replace(seen: PlaybookVersion, text: string): Promise<PlaybookVersion> {
    return this.change(({ lessons }) =>
      text === textOfPlaybook(seen)
        ? undefined
        : { kept: text, lessons: lessons.filter((lesson) => !seen.lessons.includes(lesson)) },
    );
  }
}

/** As Markdown, without the guidance, which was meant for one batch. */
export function textOfPlaybook({ kept, lessons }: Pick<PlaybookVersion, 'kept' | 'lessons'>): string {
  return [kept, ...lessons.map((lesson) => `- ${lesson}`)].filter(Boolean).join('\n');
}

export async function readPlaybookFile(file: string): Promise<string> {
  const text = (await readJobText(file, 1, SHORTEN_IT)).trim();
  if (text.length <= MAX_PLAYBOOK_CHARS) return text;
  throw new UserError(`${file} is over ${plural(MAX_PLAYBOOK_CHARS, 'character')}. ${SHORTEN_IT}`);
}
