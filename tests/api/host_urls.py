"""A host that includes us at its root, and has an API and a schema of its own."""

from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView
from rest_framework import generics, serializers


class ContactSerializer(serializers.Serializer):
    nickname = serializers.CharField()


class Friends(generics.ListAPIView):
    serializer_class, queryset, pagination_class = ContactSerializer, [], None
    permission_classes = filter_backends = ()


urlpatterns = [
    path("", include("crm_merge.urls")),
    path("api/friends/", Friends.as_view(versioning_class=None)),
    path("openapi/", SpectacularAPIView.as_view(versioning_class=None)),
]
