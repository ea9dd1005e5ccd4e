import { parseKnownFiles } from './libraries.ts';

const SECRET_VARIABLES = ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY', 'AWS_SESSION_TOKEN'];
const PROFILE_SOURCES = ['aws_access_key_id', 'role_arn', 'credential_process', 'sso_session', 'sso_start_url'];

interface CredentialSource {
  readonly found: boolean;
  readonly description: string;
}

/** Where the SDK would take credentials from. Its own chain is not asked: that starts programs and calls servers. */
export async function findCredentials(): Promise<CredentialSource> {
  const { env } = process;
  const found = (description: string): CredentialSource => ({ found: true, description });
  if (!env.AWS_PROFILE && env.AWS_ACCESS_KEY_ID && env.AWS_SECRET_ACCESS_KEY)
    return found('from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY');
  const name = env.AWS_PROFILE || 'default';
  const profile = (await parseKnownFiles({}))[name];
  if (PROFILE_SOURCES.some((key) => profile?.[key])) return found(`from the AWS profile "${name}"`);
  if (env.AWS_WEB_IDENTITY_TOKEN_FILE && env.AWS_ROLE_ARN) return found('from a web identity token');
  if (env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI || env.AWS_CONTAINER_CREDENTIALS_FULL_URI)
    return found("from the container's role");
  const lack = env.AWS_PROFILE
    ? `AWS_PROFILE names "${name}", which has none`
    : 'set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE';
  return { found: false, description: `none found, so uploads will fail unless this machine has an EC2 role; ${lack}` };
}

/** A server's error may quote the request. */
export function withoutCredentials(text: string): string {
  const secrets = SECRET_VARIABLES.flatMap((name) => process.env[name] || []);
  return secrets.reduce((rest, secret) => rest.replaceAll(secret, '(hidden)'), text);
}
