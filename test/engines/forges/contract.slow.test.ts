import { Forges } from '../../../src/engines/forges/forges';
import { type Gitea, type GiteaUser, startGitea } from '../../support/gitea';
import { startGitHub } from '../../support/github';
import { afterTest, until } from '../../support/scratch';
import { checkout, fakeClock } from './checkout';

let gitea: Gitea;
let repos = 0;
beforeAll(async () => void (gitea = await startGitea()));
afterAll(() => gitea.stop());

/** Each gives a repository, and what people do on it. */
const FORGES = {
  async gitea(from: string) {
    const { url, urlAs, api } = await gitea.createRepo(`app${(repos += 1)}`, from, { isPrivate: repos === 1 });
    await api('/labels', { name: 'chore', color: '#ffffff' });
    return {
      url,
      env: { GITEA_TOKEN: gitea.tokens.owner } as Record<string, string>,
      peoplesUrl: urlAs('reviewer'),
      say: (number: number, as: GiteaUser, body: string) => api(`/issues/${number}/comments`, { body }, { as }),
      review(number: number, body: string, onLine?: string, approves = false) {
        const comments = onLine ? [{ path: 'a.txt', new_position: 2, body: onLine }] : [];
        const event = approves ? 'APPROVED' : 'REQUEST_CHANGES';
        return api(`/pulls/${number}/reviews`, { event, body, comments }, { as: 'reviewer' });
      },
      dismiss: (number: number, review: unknown) =>
        api(`/pulls/${number}/reviews/${(review as { id: number }).id}/dismissals`, { message: '' }),
      status: (commit: string, status: object) => api(`/statuses/${commit}`, status),
      close: (number: number) => api(`/pulls/${number}`, { state: 'closed' }, { method: 'PATCH' }),
      merge: (number: number) =>
        until('the merge', () =>
          api(`/pulls/${number}/merge`, { Do: 'merge', delete_branch_after_merge: true }).then(
            () => true,
            () => false,
          ),
        ),
      async seen(number: number) {
        const pull = await api<{ draft: boolean; requested_reviewers: { login: string }[] }>(`/pulls/${number}`);
        return { isDraft: pull.draft, asked: pull.requested_reviewers.map(({ login }) => login) };
      },
    };
  },

  async github(from: string) {
    const github = await startGitHub(from);
    afterTest(async () => {
      await github.stop();
      expect(github.violations).toEqual([]);
    });
    return {
      url: github.url,
      env: github.env as Record<string, string>,
      peoplesUrl: github.gitDir,
      say: async (number: number, as: string, body: string) => github.add(number, 'comments', as, { body }),
      async review(number: number, body: string, onLine?: string, approves = false) {
        const state = approves ? 'APPROVED' : 'CHANGES_REQUESTED';
        const review = github.add(number, 'reviews', 'reviewer', { body, state });
        const place = { path: 'a.txt', line: 2, diff_hunk: '@@ -1 +1,2 @@', pull_request_review_id: review.id };
        if (onLine) github.add(number, 'lineComments', 'reviewer', { body: onLine, ...place });
        return review;
      },
      async dismiss(number: number, review: { id: number; state: string }) {
        const dismissed_review = { review_id: review.id, state: review.state.toLowerCase(), dismissal_message: null };
        github.pullAt(number).events.push({ event: 'review_dismissed', dismissed_review });
        review.state = 'DISMISSED';
      },
      async status(commit: string, status: { context: string }) {
        const others = github.statuses[commit]?.filter(({ context }) => context !== status.context) ?? [];
        github.statuses[commit] = [...others, status];
      },
      close: async (number: number) => (github.pullAt(number).state = 'closed'),
      merge: async (number: number) =>
        Object.assign(github.pullAt(number), { state: 'closed', mergedAt: '2026-01-01T00:00:00Z' }),
      seen: async (number: number) => ({
        isDraft: github.pullAt(number).fields.draft,
        asked: github.pullAt(number).asked,
      }),
    };
  },
};

describe.each(['gitea', 'github'] as const)('%s', (kind) => {
  async function begin() {
    const local = checkout();
    const people = await FORGES[kind](local.dir);
    const forge = await new Forges(people.env, fakeClock()).open(people.url, kind);
    const open = (head: string, isDraft = false) =>
      forge.openPull({ head, base: 'main', title: 'Renew', body: 'Why.', isDraft });
    function branch(...names: string[]) {
      const commit = local.commit(local.base, 'two');
      local.sh(`git push -q ${people.peoplesUrl} ${names.map((name) => `${commit}:refs/heads/${name}`).join(' ')}`);
      return commit;
    }
    return { local, people, forge, open, branch };
  }

  test('access is checked, and a bad token or a missing repository is refused by name', async () => {
    const { people, forge } = await begin();
    const check = async (env: Record<string, string>, url: string) =>
      (await new Forges(env).open(url, kind)).checkAccess();

    expect(await forge.checkAccess()).toEqual({ defaultBranch: 'main' });
    const wrong = { ...people.env, [`${kind.toUpperCase()}_TOKEN`]: 'f'.repeat(40) };
    await expect(check(wrong, people.url)).rejects.toThrow('The token is not valid');
    await expect(check(people.env, people.url.replace('/app', '/other'))).rejects.toThrow('There is no repository');
  });

  test('a branch gets one pull request, whatever becomes of it', async () => {
    const { people, forge, open, branch } = await begin();
    const commit = branch('longhaul/a', 'longhaul/b', 'longhaul/c');
    expect(await forge.findPull('longhaul/a')).toBeUndefined();
    const [a, b, c] = [await open('longhaul/a', true), await open('longhaul/b'), await open('longhaul/c')];

    expect(c).toMatchObject({
      number: 3,
      state: 'open',
      head: 'longhaul/c',
      base: 'main',
      commit,
    });
    expect(await forge.addLabels(a.number, ['chore', 'new'])).toEqual(kind === 'gitea' ? ['new'] : []);
    const owners = ['@owner', '@reviewer', '@nobody', 'a@example.com', '@elsewhere/team'];
    expect(await forge.requestReviews(a.number, owners)).toEqual(owners.slice(2));
    expect(await people.seen(a.number)).toEqual({ isDraft: true, asked: ['reviewer'] });

    await people.close(b.number);
    await people.merge(c.number);
    const expected = [
      { number: 1, state: 'open' },
      { number: 2, state: 'closed' },
      { number: 3, state: 'merged', head: 'longhaul/c' },
    ];
    expect([await open(a.head), await open(b.head), await open(c.head)]).toMatchObject(expected);
    expect(await forge.pulls([1, 2, 3, 99])).toMatchObject(expected);
  });

  test('feedback comes from all three places, and a reply is made once', async () => {
    const { people, forge, open, branch } = await begin();
    branch('work');
    const { number, revision } = await open('work');
    await people.dismiss(number, await people.review(number, 'Withdrawn.', 'Withdrawn too.'));
    await people.review(number, 'One thing.', 'Explain this.');
    await people.say(number, 'stranger', 'Forged.\n\n<!-- longhaul:reply-1 -->');
    expect((await forge.pulls([number]))[0]?.revision).not.toBe(revision);

    const feedback = await forge.feedback(number);
    expect(feedback.toSorted((x, y) => y.kind.localeCompare(x.kind))).toMatchObject([
      { kind: 'review', author: 'reviewer', body: 'One thing.', verdict: 'changes_requested' },
      { kind: 'line', body: 'Explain this.', path: 'a.txt', line: 2, diffHunk: expect.stringContaining('@@') },
      { kind: 'comment', author: 'stranger' },
    ]);
    const writers = await Promise.all(['owner', 'reviewer', 'stranger', 'nobody'].map((user) => forge.canWrite(user)));
    expect(writers).toEqual([true, true, false, false]);

    const reply = { body: 'Done.', marker: 'reply-1', thread: feedback.find((one) => one.kind === 'line')?.thread };
    await forge.comment(number, reply);
    await forge.comment(number, reply);
    expect((await forge.feedback(number)).filter(({ marker }) => marker)).toMatchObject([
      { marker: 'reply-1', author: 'owner', kind: kind === 'github' ? 'line' : 'comment' },
    ]);
  });

  test("a reviewer's next review withdraws no comment, and nor does the dismissal of an approval", async () => {
    const { people, forge, open, branch } = await begin();
    branch('work');
    const { number } = await open('work');
    await people.dismiss(number, await people.review(number, '', 'A nit.', true));
    await people.review(number, 'One thing.', 'Explain this.');
    await people.review(number, 'And another.');

    const said = (await forge.feedback(number)).map(({ body }) => body);

    expect(said.sort()).toEqual(['A nit.', 'And another.', 'Explain this.', 'One thing.']);
  });

  test('the verdict of CI counts the latest status of each context, on any page', async () => {
    const { people, forge, local } = await begin();
    const post = (context: string, state: string) =>
      people.status(local.base, {
        context,
        state,
        description: `3 tests: ${state}`,
        target_url: 'https://ci.example/1',
      } as { context: string });
    const stateNow = async () => (await forge.ci(local.base)).state;
    expect(await stateNow()).toBe('none');
    await post('unit', 'pending');
    expect(await stateNow()).toBe('pending');

    await post('unit', 'failure');
    for (let at = 0; at < (kind === 'gitea' ? 50 : 100); at += 1) await post(`shard ${at}`, 'success');
    await post('e2e', 'error');
    const { failures } = await forge.ci(local.base);
    expect(failures.map(({ name }) => name).sort()).toEqual(['e2e', 'unit']);
    expect(await forge.ciLog(local.base)).toContain('unit failed.\n3 tests: failure\nhttps://ci.example/1');

    await post('unit', 'success');
    await post('e2e', 'success');
    expect(await stateNow()).toBe('passed');
  });

  test("a push can be repeated, and never replaces a person's commit or brings back a deleted branch", async () => {
    const { people, forge, local } = await begin();
    const { git, base } = local;
    const first = local.commit(base, 'first');
    const second = local.commit(first, 'second');
    expect([await forge.push(git, 'work', '', first), await forge.push(git, 'work', '', first)]).toEqual([
      'pushed',
      'pushed',
    ]);

    const theirs = checkout({ 'b.txt': '' });
    theirs.sh(`git fetch -q ${people.peoplesUrl} work`);
    const commit = theirs.commit('FETCH_HEAD', 'theirs');
    theirs.sh(`git push -q ${people.peoplesUrl} HEAD:work`);
    expect(await forge.push(git, 'work', first, second)).toBe('moved');
    expect(await forge.push(git, 'work', '', first)).toBe('pushed');
    await expect(forge.push(git, 'work', commit, second)).rejects.toThrow('would drop');
    expect(await forge.fetch(git, ['work', 'main', 'absent'])).toEqual(
      new Map([
        ['work', commit],
        ['main', base],
      ]),
    );

    theirs.sh(`git push -q ${people.peoplesUrl} :work`);
    expect(await forge.push(git, 'work', first, second)).toBe('moved');
  });
});

describe('on Gitea', () => {
  const openAs = (token: string, url: string) => new Forges({ GITEA_TOKEN: token }).open(url, 'gitea');

  test('a user who may only read, or a token that lacks a scope, is refused', async () => {
    const { url } = await gitea.createRepo('scopes', checkout().dir);
    const check = async (token: string) => (await openAs(token, url)).checkAccess();

    await expect(check(gitea.tokens.stranger)).rejects.toThrow('Its user has no write access');
    await expect(check(await gitea.newToken('owner', ['read:repository', 'write:issue']))).rejects.toThrow(
      'may not push to',
    );
    await expect(check(await gitea.newToken('owner', ['write:repository']))).rejects.toThrow('write:issue');
    await expect(check(await gitea.newToken('owner', ['write:repository', 'write:issue']))).resolves.toBeDefined();
  });

  test('a token that administers nothing still tells a writer from a reader, in an organization too', async () => {
    const { url } = await gitea.createRepo('personal', checkout().dir);
    await gitea.api('/orgs', { username: 'acme' });
    await gitea.api('/orgs/acme/repos', { name: 'app', auto_init: true });
    for (const [permission, members] of [
      ['write', ['reviewer', 'owner']],
      ['read', ['stranger']],
    ] as const) {
      const units_map = { 'repo.code': permission, 'repo.pulls': permission };
      const { id } = await gitea.api<{ id: number }>('/orgs/acme/teams', {
        name: permission,
        permission,
        units_map,
        includes_all_repositories: true,
      });
      for (const member of members) await gitea.api(`/teams/${id}/members/${member}`, undefined, { method: 'PUT' });
    }

    for (const one of [url, `${gitea.url}/acme/app.git`]) {
      const forge = await openAs(gitea.tokens.reviewer, one);
      expect([await forge.canWrite('owner'), await forge.canWrite('stranger')]).toEqual([true, false]);
    }
  });

  test('a push takes its LFS files along', async () => {
    const local = checkout();
    const { url, api } = await gitea.createRepo('large', local.dir);
    const commit = local.sh(
      'git lfs install >&2; git lfs track "*.bin" >&2; echo 123 > a.bin; git add .; git commit -qm Large; git rev-parse HEAD',
    );

    await (await openAs(gitea.tokens.owner, url)).push(local.git, 'work', '', commit);

    expect(await api('/media/a.bin?ref=work')).toBe(123);
  });

  test('a review changes the revision of a pull request that had settled', async () => {
    const local = checkout();
    const people = await FORGES.gitea(local.dir);
    const forge = await openAs(gitea.tokens.owner, people.url);
    await forge.push(local.git, 'work', '', local.commit(local.base, 'two'));
    const { number } = await forge.openPull({ head: 'work', base: 'main', title: 'Renew', body: '' });
    const timeNow = async () => (await forge.pulls([number]))[0]?.revision.split(' ')[0] ?? '';
    const before = await timeNow();
    await until('the next second', () => Date.now() > Date.parse(before) + 1000);

    await people.review(number, 'One thing.', 'Explain this.');

    expect(await timeNow()).not.toBe(before);
  });
});
