package cloud

import (
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob"
)

// directoryMetadataKey marks the empty blob as which an account with a hierarchical namespace lists
// each directory.
const directoryMetadataKey = "hdi_isfolder"

// requestAzureMetadata makes a listing on Azure include what isAzureDirectory reads.
func requestAzureMetadata(as func(any) bool) error {
	var options *container.ListBlobsHierarchyOptions
	if as(&options) {
		options.Include.Metadata = true
	}
	return nil
}

func isAzureDirectory(object *blob.ListObject) bool {
	var item container.BlobItem
	if object.Size != 0 || !object.As(&item) {
		return false
	}
	for key, value := range item.Metadata {
		if strings.EqualFold(key, directoryMetadataKey) && value != nil && strings.EqualFold(*value, "true") {
			return true
		}
	}
	return false
}
