// scripts/build.js makes a bundle of its own of this file, so that a run without uploads never parses it.
export { AbortMultipartUploadCommand, S3Client } from '@aws-sdk/client-s3';
export { Upload } from '@aws-sdk/lib-storage';
export { parseKnownFiles } from '@smithy/shared-ini-file-loader';
export { ZipFile } from 'yazl';
