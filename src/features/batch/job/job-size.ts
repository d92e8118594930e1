import { UserError } from '../../../core/errors';
import type { Job } from '../../../core/job';
import { MAX_PROMPT_CHARS } from '../../../core/session-input';
import { plural } from '../../../core/text';

const LIMIT = plural(MAX_PROMPT_CHARS, 'character');

const fits = (value: object): boolean => JSON.stringify(value).length <= MAX_PROMPT_CHARS;

/** A job travels through history. A long list can go in a file instead, but only to the host that has the file. */
export function assertJobFits(job: Job): void {
  if (!fits({ ...job, items: undefined, cwd: undefined })) {
    throw new UserError(
      `The job is over ${LIMIT} without its items. Put long texts in files, and give dependencies as a column of the items.`,
    );
  }
  if (job.repo && needsItemFile(job))
    throw new UserError(`The job is over ${LIMIT} with its items. Move them to a file in its repo.`);
}

export function needsItemFile(job: Job): boolean {
  return Array.isArray(job.items) && !fits({ ...job, cwd: undefined });
}
