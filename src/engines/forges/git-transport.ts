// Fetches from a forge and pushes to it, with the token in nothing but one header of git's requests to one URL.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { UserError } from '../../core/errors';
import { isAncestor } from '../../platform/git/commits';
import { complaintOf, type Git, PLAIN_FETCH, PLAIN_PUSH } from '../../platform/git/git';
import { HEADS } from '../../platform/git/refs';
import { formsOf, redacted } from '../../platform/secrets/redaction';
import { ForgeUnavailable, type PushOutcome, RateLimited } from './forge';

const TRANSFER_LIMIT_MS = 30 * 60_000;
const RATE_LIMIT_MS = 60_000;
const REFUSED =
  /error: (30\d|40[134]|413)|could not read Username|Authentication failed|(?:'|object) not found|not a git command|\[remote rejected\].*(declined|refusing|denied|protected|not allowed)/;

/** A trace could write the header down, and a program that asks for a password would inherit it. */
const DISCREET = {
  GIT_TRACE_REDACT: '1',
  GIT_TRACE2: '0',
  GIT_TRACE2_EVENT: '0',
  GIT_TRACE2_PERF: '0',
  GIT_CURL_VERBOSE: undefined,
  GIT_ASKPASS: '',
  GIT_TERMINAL_PROMPT: '0',
};

export const basicAuthorization = (token: string): string => `Basic ${btoa(`x-access-token:${token}`)}`;

export class GitTransport {
  constructor(
    private readonly url: string,
    private readonly token: string,
  ) {}

  /** An `alias`, such as the repository's SSH address, then leads here too. */
  authorized(git: Git, alias = this.url): Git {
    const { url } = this;
    return git.with(DISCREET).withMoreSettings([
      // An empty value drops those of the user's config.
      ['credential.helper', ''],
      [`http.${url}.extraHeader`, ''],
      [`http.${url}.extraHeader`, `Authorization: ${basicAuthorization(this.token)}`],
      // Git would send the header on to wherever it is redirected.
      [`http.${url}.followRedirects`, 'false'],
      // The longest match wins, so no rule of the user's leads to another host or to ssh.
      [`url.${url}.insteadOf`, alias],
      [`url.${url}.pushInsteadOf`, alias],
    ]);
  }

  async fetch(git: Git, branches: readonly string[]): Promise<Map<string, string>> {
    const tips = new Map<string, string>();
    if (branches.length === 0) return tips;
    const listing = await this.run(git, [
      'ls-remote',
      '--heads',
      '--',
      this.url,
      ...branches.map((one) => HEADS + one),
    ]);
    for (const [, commit = '', branch = ''] of listing.matchAll(/^(\w+)\trefs\/heads\/(.+)$/gm))
      if (branches.includes(branch)) tips.set(branch, commit);
    if (tips.size > 0) await this.run(git, ['fetch', ...PLAIN_FETCH, '--', this.url, ...new Set(tips.values())]);
    return tips;
  }

  async push(git: Git, branch: string, from: string, to: string): Promise<PushOutcome> {
    if (from && !(await isAncestor(git, from, to)))
      throw new Error(`A push of ${to} would drop ${from} from ${branch}.`);
    const ref = HEADS + branch;
    const objects = await git.text(['rev-parse', '--git-common-dir']);
    try {
      // LFS would send its files from a hook.
      if (existsSync(path.resolve(git.folder, objects, 'lfs/objects')))
        await this.run(git, ['lfs', 'push', this.url, to]);
      // The lease keeps a branch that somebody has deleted or wound back from being brought back.
      await this.run(git, ['push', ...PLAIN_PUSH, `--force-with-lease=${ref}:${from}`, '--', this.url, `${to}:${ref}`]);
      return 'pushed';
    } catch (error) {
      if (error instanceof RateLimited) throw error;
      const tip = (await this.fetch(git, [branch])).get(branch) ?? '';
      if (tip === from) throw error;
      return tip && (await isAncestor(git, to, tip)) ? 'pushed' : 'moved';
    }
  }

  private async run(git: Git, args: string[]): Promise<string> {
    try {
      return await this.authorized(git).within(TRANSFER_LIMIT_MS).text(args);
    } catch (error) {
      if (error instanceof UserError) throw error;
      const complaint = redacted(complaintOf(error), formsOf('FORGE_TOKEN', this.token));
      if (complaint.includes('error: 429')) throw new RateLimited(RATE_LIMIT_MS);
      if (REFUSED.test(complaint)) throw new UserError(`git ${args[0]} was refused: ${complaint}`);
      throw new ForgeUnavailable(`git ${args[0]} failed: ${complaint}`);
    }
  }
}
