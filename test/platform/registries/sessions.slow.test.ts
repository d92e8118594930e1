import { execFileSync } from 'node:child_process';
import { agent, cast, resultsOf, ROOT } from '../../agent/subagents/cast';
import { bash, rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';
import { onLinux } from '../sandbox/confined';
import { BASIC, BEHIND_PROXY, companyCa, companyProxy, LOGIN, registry, TOKEN } from './servers';

const runtime = useRuntime();

onLinux('a session', () => {
  test("reads the caller's registry through the caller's proxy, as do its subagent and its check", async () => {
    const [server, proxy] = [await registry('https', BASIC, BEHIND_PROXY), await companyProxy()];
    server.files['/simple/a/'] = 'package';
    const env = {
      PIP_INDEX_URL: `https://${LOGIN}@${server.host}/simple`,
      HTTPS_PROXY: proxy.url,
      SSL_CERT_FILE: scratch({ 'ca.pem': await companyCa() }).path('ca.pem'),
      MAVEN_OPTS: `-Xmx1g -Dhttps.proxyPassword=${TOKEN}`,
    };
    const fetch = 'curl -fsS "$PIP_INDEX_URL/a/"';
    const { rig } = runtime;
    rig.model.play(
      cast({
        [ROOT]: rounds(
          [bash(`${fetch}; echo; echo $MAVEN_OPTS`)],
          [agent('Look.')],
          [bash('curl -sS https://other.invalid')],
        ),
        'Look.': rounds([bash(fetch)]),
      }),
    );
    const flags = ['--allowedTools', 'Bash', '--verify', fetch];
    const { code } = await rig.longhaul(['run', ROOT, ...flags], { cwd: scratch().dir, env }).ended;

    expect(code).toBe(0);
    expect(resultsOf(rig.model, ROOT)[0].text).toMatch(/^package\n.*-Xmx1g .*proxyHost=127\.0\.0\.1[^\n]*$/);
    expect(resultsOf(rig.model, 'Look.')[0].text).toBe('package');
    expect(resultsOf(rig.model, ROOT)[2].text).toContain('other.invalid:443 is not in sandbox.network.allowedDomains');
    const search = `grep -rlF -e ${TOKEN} -e ${BASIC.split(' ')[1]} .longhaul temporal.db* || true`;
    expect(execFileSync('sh', ['-c', search], { cwd: rig.dir }).toString()).toBe('');
  });
});
