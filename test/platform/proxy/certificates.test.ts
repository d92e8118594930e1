import { X509Certificate } from 'node:crypto';
import { rootCertificates } from 'node:tls';
import { issue, unknownToNode } from '../../../src/platform/proxy/certificates';

test("of a whole bundle, Node is told only of the authorities that it lacks, such as a company's", async () => {
  const { authority } = await issue(['registry.example']);
  const builtIn = rootCertificates.map((pem) => new X509Certificate(pem).raw);

  expect(unknownToNode([...builtIn, authority])).toEqual([authority]);
});
